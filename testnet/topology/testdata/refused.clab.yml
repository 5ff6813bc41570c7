name: ../up # must be up to 63 letters
topolgy: 1 # unknown key "topolgy"
topology:
  link: [] # unknown key "link"
  groups:
    outside:
      kind: ext-container # kind "ext-container" is outside the lab
  nodes:
    a:
      exec: ip link # exec must be a list
    b:
      exec:
        - ip link set "eth1 up # unclosed quote
      sysctls:
        vm.swappiness: 1 # would change the host
    a: # already set on line 9
    B: # differ only in letter case
    c: {group: outside}
    d: {kind: Host} # kind "host" is outside the lab
    e: {network-mode: host} # network-mode host leaves the lab
    f: {network-mode: "container:db"} # "db", which is not a node
    g:
      stages:
        create:
          exec:
            - {command: reboot, target: host} # would run outside the lab
    h: {<<: text} # must be a map
    host: # stands for something outside
    operator: # belongs to the lab's operator
    rrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrr: # 1 to 58 letters
    two words: # must be up to 63 letters
    br1: {kind: bridge}
    br2: {kind: bridge}
  links:
    - endpoints: [a:eth1, b:eth1]
    - endpoints: [a:eth1, b:eth2] # already used on line 35
    - endpoints: [a:1/1, b:eth3]
    - endpoints: [a:1-1, b:eth4] # already used on line 37
    - endpoints: [MacVLAN:eth1, b:eth5] # leaves the lab
    - endpoints: [b:eth6, mgmt-net:eth1] # leaves the lab
    - endpoints: [b:eth7, z:eth1] # names no node
    - endpoints: [b:eth8, a] # needs a node and an interface
    - endpoints: [b:eth9] # needs two endpoints
    - endpoints: [b:eth0, a:eth2] # management port
    - endpoints: [b:lo, a:eth3] # keeps that interface name
    - type: vxlan # leaves the lab
    - type: wifi # unknown link type
    - type: dummy # needs an endpoint
    - type: veth
      mtu: 576 # from 1280 to 65535
      endpoints:
        - {node: host, interface: eth1} # leaves the lab
        - {node: a, interface: eth4, mac: "01:00:00:00:00:01"} # unicast address
    - endpoints: [a:eth5, c:eth1]
      ipv4: [10.0.0.1] # address and length
    - endpoints: [br1:p1, br2:p1]
    - endpoints: [br1:p2, br2:p2] # loop of bridges
