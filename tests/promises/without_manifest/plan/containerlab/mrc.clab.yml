name: mrc
topology:
  defaults:
    kind: linux
    image: ${MRC_IMAGE:=nicolaka/netshoot:latest}
    exec:
      - sh /setup.sh
  nodes:
    plane0-t0-0:
      binds:
        - plane0-t0-0.sh:/setup.sh:ro
    gpu0:
      binds:
        - gpu0.sh:/setup.sh:ro
        - gpu0.json:/host.json:ro
    gpu1:
      binds:
        - gpu1.sh:/setup.sh:ro
        - gpu1.json:/host.json:ro
  links:
    - endpoints: ["gpu0:eth1", "plane0-t0-0:Ethernet0"]
    - endpoints: ["gpu1:eth1", "plane0-t0-0:Ethernet8"]
