// Command otlp-receiver is the OpenTelemetry Collector's OTLP receiver by
// itself. It serves OTLP over HTTP at the address that it is given, and prints
// each request as a line of JSON. It is a module of its own, so that the
// Collector stays out of Tendril's.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/receiver"
	"go.opentelemetry.io/collector/receiver/otlpreceiver"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: otlp-receiver HOST:PORT")
	}
	if err := start(context.Background(), os.Args[1]); err != nil {
		log.Fatal(err)
	}
	select {}
}

func start(ctx context.Context, address string) error {
	factory := otlpreceiver.NewFactory()
	config := factory.CreateDefaultConfig()
	if err := confmap.NewFromStringMap(map[string]any{"protocols::http::endpoint": address}).Unmarshal(config); err != nil {
		return err
	}
	printer, err := consumer.NewTraces(func(_ context.Context, traces ptrace.Traces) error {
		line, err := new(ptrace.JSONMarshaler).MarshalTraces(traces)
		if err == nil {
			_, err = fmt.Printf("%s\n", line)
		}
		return err
	})
	if err != nil {
		return err
	}
	settings := receiver.Settings{ID: component.NewID(factory.Type()), TelemetrySettings: componenttest.NewNopTelemetrySettings()}
	r, err := factory.CreateTraces(ctx, settings, config, printer)
	if err != nil {
		return err
	}
	return r.Start(ctx, componenttest.NewNopHost())
}
