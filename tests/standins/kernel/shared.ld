/* A kernel's __shared__ variables are the only zero-initialised data of its host build. Gathering
 * them lets each launch poison them. */
SECTIONS
{
    .standin_shared (NOLOAD) : ALIGN(64)
    {
        HIDDEN(standin_shared_begin = .);
        *.host.o(.bss .bss.*)
        . = ALIGN(64);
        HIDDEN(standin_shared_end = .);
    }
}
INSERT AFTER .bss;
