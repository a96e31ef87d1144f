#!/bin/sh
# Configures gpu0. Run it there, as root.
set -e
ip -6 -batch - <<END
link set dev eth1 mtu 9100 up
address replace fd00::3/127 dev eth1 nodad
route replace fcbb:bb00:400::/48 via fd00::2 dev eth1
route replace blackhole fcbb:bb00::/32
END
