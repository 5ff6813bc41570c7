package asa

import (
	"context"
)

// EtcdConfig names the etcd that several supervisors share.
type EtcdConfig struct{}

type clusterPart struct{}

func (n *Node) wireCluster(context.Context) error { return nil }
