name: features
topology:
  defaults:
    kind: linux
    sysctls: {net.ipv4.ip_default_ttl: 10}
    exec:
      - ip link set lo alias __clabLabName__-__clabNodeName__
  kinds:
    nokia_srlinux:
      image: srlinux
      sysctls: {net.ipv4.ip_default_ttl: 20, net.ipv4.conf.all.arp_ignore: 1}
      exec: ["ip route add blackhole 10.${LAB_SET:-7}.0.0/16"]
  groups:
    core:
      kind: nokia_srlinux
      sysctls: {net.ipv4.ip_default_ttl: 30}
      exec: ["ip -6 route add blackhole 2001:db8:${LAB_EMPTY:=5}::/48"]
  nodes:
    a:
      group: core
      exec:
        - ip link set lo alias __clabLabName__-__clabNodeName__
        - ip link set ethernet-1/1 mtu 1400
        - sysctl -w net.ipv4.conf.eth2.rp_filter=2
        - apk add tcpdump
        - ip route del default
        - ip link set eth0 down
        - ip link set eth2 netns 1
    b: &plain
      kind: linux
      group: just-a-label
      exec:
        - ip link set eth1 alias ${LAB_UNSET},$$,${LAB_EMPTY-w},${LAB_EMPTY+x},${LAB_UNSET-y}
    c:
      <<: *plain
      exec: []
    lan:
      kind: bridge
  links:
    - endpoints: [a:ethernet-1/1, b:eth1]
      ipv4: [192.0.2.1/24]
      ipv6: ["", "2001:db8::2/64"]
    - type: veth
      mtu: 1500
      endpoints:
        - {node: a, interface: eth2, mac: "02:00:00:00:00:0A", ipv4: 10.9.0.1/24}
        - {node: lan, interface: p1}
    - endpoints: [b:eth2, lan:p2]
      ipv4: [10.9.0.2/24]
    - endpoints: [c:eth1, lan:p3]
    - type: dummy
      endpoint: {node: c, interface: stub0}
