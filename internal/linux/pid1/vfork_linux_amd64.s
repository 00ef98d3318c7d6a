#include "textflag.h"

// The child goes on to use this stack, so the return address waits in a register.
TEXT ·vfork(SB), NOSPLIT|NOFRAME, $0-8
	MOVL	$58, AX // SYS_vfork
	POPQ	R12
	SYSCALL
	PUSHQ	R12
	MOVQ	AX, result+0(FP)
	RET
