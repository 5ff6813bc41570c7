# Three routers that run the image of this repository's Dockerfile. See docs/deploying.md.
name: triangle
topology:
  defaults:
    kind: linux
    image: tendril:latest
    # eth0 is containerlab's management port.
    cmd: run --interface eth1 --interface eth2
    binds:
      - state/__clabNodeName__:/var/lib/tendril
    sysctls:
      net.ipv4.ip_forward: 1
      net.ipv6.conf.all.forwarding: 1
  nodes:
    r1:
    r2:
    r3:
  links:
    - endpoints: ["r1:eth1", "r2:eth2"]
    - endpoints: ["r2:eth1", "r3:eth2"]
    - endpoints: ["r3:eth1", "r1:eth2"]
