"""The kinds of switch, each with all that it takes to build a fabric of them. A transport chooses one."""
