#include "textflag.h"

// SPREAD fills all 16 bytes of X with the low byte of AX.
#define SPREAD(X) \
	IMUL3L $0x01010101, AX, AX \
	MOVL   AX, X               \
	PSHUFD $0, X, X

// MARK leaves in R the 16 bits for the bytes at offset(SI).
#define MARK(offset, R) \
	MOVOU    offset(SI), X4 \
	POR      X4, X3         \
	MOVO     X4, X5         \
	MOVO     X4, X6         \
	PMINUB   X2, X6         \
	PCMPEQB  X4, X6         \
	PCMPEQB  X0, X4         \
	PCMPEQB  X1, X5         \
	POR      X5, X4         \
	POR      X6, X4         \
	PMOVMSKB X4, R

// func mark(m, text []byte, a, b byte) (high bool)
TEXT ·mark(SB), NOSPLIT, $0-57
	MOVQ    m_base+0(FP), DI
	MOVQ    text_base+24(FP), SI
	MOVQ    text_len+32(FP), CX
	MOVBLZX a+48(FP), AX
	SPREAD(X0)
	MOVBLZX b+49(FP), AX
	SPREAD(X1)
	MOVL    $0x1f, AX // the last control character
	SPREAD(X2)
	PXOR    X3, X3    // all bytes, or-ed together
	SHRQ    $5, CX
	JZ      done

loop:
	MARK(0, AX)
	MARK(16, BX)
	SHLL $16, BX
	ORL  BX, AX
	MOVL AX, (DI)
	ADDQ $32, SI
	ADDQ $4, DI
	DECQ CX
	JNZ  loop

done:
	PMOVMSKB X3, AX
	TESTL    AX, AX
	SETNE    high+56(FP)
	RET
