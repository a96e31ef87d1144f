"""PFC's frames. Their opcodes are below those of any transport."""

XOFF = 0x01
XON = 0x02
FRAME_SIZE = 84  # with Ethernet's framing and gap
