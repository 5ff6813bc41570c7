package asa

import (
	"context"
)

// TelemetryConfig says where traces and metrics go.
type TelemetryConfig struct{}

type telemetryPart struct{}

func (n *Node) wireTelemetry(context.Context) error { return nil }
