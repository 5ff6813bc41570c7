# Settings of `tendril run`. A flag or its TENDRIL_ variable wins over this file.
# After a change: systemctl restart tendril
#
# To use a setting, remove the one "#" before it and before its section. A value
# is the default unless its comment gives it as an example.
# /usr/share/doc/tendril/docs/running.md says where each is described.

#acp:
#  # Where to look for other nodes. No interface is used unless it is named. Example:
#  interfaces: [eth1, "swp*"]

#api:
#  # RESTCONF, metrics and the console, over TLS. "" turns them off.
#  listen: 127.0.0.1:8443
#  # NETCONF over SSH, and the certificates whose keys may log in to it. Example:
#  netconf: 127.0.0.1:8830
#  netconf-clients: /etc/tendril/netconf-clients
#  # The IETF's YANG modules, to serve for download. Example:
#  yang-dir: /usr/share/yang/modules
#  # Requests a second for one identity, while others use the API too.
#  rate: 500
#  # How long a notification may stay unread.
#  subscriber-patience: 30s

#tools:
#  # The directory of FRR's sockets. The service then needs the group frrvty. Example:
#  frr: /var/run/frr

#membership:
#  # What `tendril dial` may reach on this node. Example:
#  expose: ["22"]

#grasp:
#  # Interfaces on which to speak GRASP with no security at all. Example:
#  plain: [lab0]
#  # The socket for GRASP agents that are programs of their own, or "none".
#  socket: /run/tendril/grasp.sock

#tasks:
#  # How many the agent thinks about at once, and for how long each.
#  concurrency: 32
#  think-timeout: 5m
#  # How long a confirmation stays open before it counts as a no, and a cap on that.
#  confirmation-timeout: 30m
#  max-timeout: 1h
#  # Finished tasks are dropped, oldest first, past either of these.
#  keep: 10000
#  keep-for: 720h

#audit:
#  # Events expire, oldest first, past either of these. 0 days sets no age.
#  keep-days: 0
#  keep-megabytes: 4096

#telemetry:
#  # Metrics and health for anyone who can connect, over plain HTTP. Example:
#  listen: 127.0.0.1:9464
#  # A collector of traces. None leaves the node without one. Example:
#  otlp:
#    endpoint: https://collector.example.net:4318
#    headers-file: /etc/tendril/otlp-headers
#    ca-file: /etc/tendril/collector-ca.pem
#    # Whether spans hold intents, thoughts, arguments and diffs.
#    content: false

# Only for a domain with several supervisors, and only on those. Example:
#etcd:
#  endpoints: ["https://192.0.2.1:2379", "https://192.0.2.2:2379", "https://192.0.2.3:2379"]
#  ca: /etc/tendril/etcd-ca.pem
#  cert: /etc/tendril/etcd.pem
#  key: /etc/tendril/etcd.key

# NETCONF devices that this node manages. Example:
#devices:
#  - name: otn-1
#    address: 192.0.2.10
#    host-key: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI...
#    user: tendril
#    # One of these two:
#    key-file: /etc/tendril/otn-1.key
#    password-file: /etc/tendril/otn-1.password
#    confirm-timeout: 1m
#    modules: {example-otn: "urn:example:otn"}

#outside:
#  # Agents of your own, which the node starts in a sandbox. Example:
#  agents:
#    - name: mtu
#      dir: /opt/mtu-agent
#      command: [python3, agent.py]
#      skills:
#        - {id: mtu-fix, description: Sets every MTU to 1500., proposes: true}
#  # A model for what the built-in agent cannot parse or explain. Example:
#  model:
#    url: http://127.0.0.1:11434/v1
#    name: my-model
#    key-file: /etc/tendril/model.key
#    runbooks: /etc/tendril/runbooks
#    max-tokens: 200000
#    max-steps: 16
#    timeout: 2m
