name: lan
topology:
  nodes:
    a:
    b:
    c:
    left: {kind: bridge}
    right: {kind: bridge}
  links:
    - {endpoints: [a:eth1, left:a], ipv4: [192.0.2.1/24], ipv6: ["2001:db8::1/64"]}
    - {endpoints: [b:eth1, left:b], ipv4: [192.0.2.2/24]}
    - {endpoints: [c:eth1, right:c], ipv4: [192.0.2.3/24], ipv6: ["2001:db8::3/64"]}
    - {endpoints: [left:trunk, right:trunk]}
    - {type: dummy, endpoint: {node: a, interface: stub, ipv4: 198.51.100.1/24}}
