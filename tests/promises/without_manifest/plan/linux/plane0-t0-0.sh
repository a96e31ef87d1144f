#!/bin/sh
# Configures plane0-t0-0. Run it there, as root.
set -e
echo 1 >/proc/sys/net/ipv6/conf/all/forwarding
# plane0/t0-0
ip link show sr0 >/dev/null 2>&1 || ip link add sr0 type dummy
ip -6 -batch - <<END
link set sr0 up
route replace blackhole fcbb:bb00::/32
route replace fcbb:bb00:400::/48 encap seg6local action End flavors next-csid lblen 32 nflen 16 dev sr0
link set dev Ethernet0 mtu 9100 up
address replace fd00::2/127 dev Ethernet0 nodad
route replace fcbb:bb00:e000::/48 via fd00::3 dev Ethernet0
link set dev Ethernet8 mtu 9100 up
address replace fd00::1:0:2/127 dev Ethernet8 nodad
route replace fcbb:bb00:e001::/48 via fd00::1:0:3 dev Ethernet8
END
