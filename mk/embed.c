/* Makes the file FILE a hidden, constant array NAME. The assembler takes in megabytes at once,
 * where the compiler would spend seconds on them as numbers. */
__asm__(".pushsection .rodata\n"
        ".balign 64\n"
        ".globl " NAME "\n"
        ".hidden " NAME "\n"
        ".type " NAME ", %object\n" NAME ":\n"
        ".incbin \"" FILE "\"\n"
        ".size " NAME ", . - " NAME "\n"
        ".popsection");
