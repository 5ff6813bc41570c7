# Settings of `tendril run`. A flag or its TENDRIL_ variable wins over this file.
# After a change: systemctl restart tendril
#
# To use a setting, remove the "#" before it and before its section. The values
# shown are the defaults, except where a comment says "for example".
# /usr/share/doc/tendril/docs/running.md describes each one.

#acp:
## The interfaces on which to find other nodes, as names or globs. None is used
## unless it is named. For example:
#  interfaces: [eth1, "swp*"]
