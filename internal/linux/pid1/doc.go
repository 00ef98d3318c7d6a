// Package pid1 is the supervisor's end of the sandbox's init.
//
// init is a child in the sense of package forkexec: it runs the lists that it is
// sent. The first locks it down. Each later one runs in a fork of init, which so
// inherits every wall, and ends in the exec of a command.
//
//	supervisor                 init                     a command's process
//	    | fork ----------------> |
//	    | list: lockdown ------> |
//	    | <-- done, descriptors  |
//	    | list: launch --------> | fork ------------------> | runs the list
//	    | <------------------------- its socket closes ---- | exec
//	    | signal, foreground --> | kill, tcsetpgrp -------> |
//	    | <------- wait status   | <------- stops or ends   |
//
// No process inside can kill, trace or impersonate init. When init exits, the
// kernel kills all that is left in its pid namespace.
package pid1
