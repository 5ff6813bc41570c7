module github.com/tendril/tendril/testnet/bench

go 1.26.8

require (
	github.com/go-json-experiment/json v1.27.2
	github.com/tendril/tendril v0.0.0
	github.com/spf13/pflag v1.1.0
	golang.org/x/sys v0.51.0
)

require (
	github.com/vishvananda/netlink v1.3.1 // indirect
	github.com/vishvananda/netns v0.0.5 // indirect
)

replace github.com/tendril/tendril => ../..
