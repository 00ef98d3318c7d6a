// Package pid1 is the sandbox's first process, and the supervisor's end of
// the line to it.
//
// init is a fork of the supervisor that never executes a program. It raises the
// walls from a prepared list of calls, starts the command, and then only reaps
// orphans and passes signals on. When it exits, the kernel kills all that is
// left in its pid namespace.
//
//	supervisor                  init                      command
//	    |  fork ----------------> |
//	    | <------- bare sockets   |
//	    |  (opens the gateway)    |  (raises the walls)
//	    | <-- ready, descriptors  |
//	    |  start ---------------> |  fork, exec ------------> |
//	    | <------------ started   |
//	    |  signal, foreground --> |  kill, tcsetpgrp -------> |
//	    | <------------ changed   | <------- stops or ends    |
//
// init exits when the command ends, on any failure, or when the line closes. The
// last is how it learns that the supervisor died. PR_SET_PDEATHSIG would not do:
// it fires when the parent's thread ends, not its process.
package pid1
