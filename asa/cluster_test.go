package asa_test

import (
	"strings"
	"testing"

	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/internal/statedir"
	"github.com/tendril/tendril/testnet/memkernel"
)

func TestEtcdSettingsAreChecked(t *testing.T) {
	// A node that is no supervisor checks the settings, and connects to nothing.
	path := t.TempDir()
	if err := statedir.Provision("example.net", []statedir.Member{{Path: t.TempDir(), Name: "r1"}, {Path: path, Name: "r2"}}); err != nil {
		t.Fatal(err)
	}
	cert, key, secure := path+"/node.pem", path+"/node.key", []string{"https://192.0.2.1:2379"}
	for _, c := range []struct {
		asa.EtcdConfig
		want string
	}{
		{asa.EtcdConfig{Endpoints: []string{"192.0.2.1:2379"}}, "https://HOST:PORT"},
		{asa.EtcdConfig{Endpoints: []string{"http://192.0.2.1:2379"}}, "must use https"},
		{asa.EtcdConfig{Endpoints: append([]string{"http://[::1]:2379"}, secure...), Cert: cert, Key: key}, "every member"},
		{asa.EtcdConfig{Endpoints: secure}, "set etcd.cert"},
		{asa.EtcdConfig{Endpoints: secure, Cert: cert, Key: path + "/agent.key"}, "etcd.cert and etcd.key:"},
		{asa.EtcdConfig{Endpoints: secure, Cert: cert, Key: key, CA: key}, "holds no certificate"},
		{asa.EtcdConfig{Endpoints: secure, Cert: cert, Key: key, CA: path + "/ca.pem"}, ""},
	} {
		node, err := asa.Start(t.Context(), asa.Config{StateDir: path, NoSockets: true, Etcd: c.EtcdConfig, Tools: asa.ToolsConfig{Kernel: memkernel.New().Add("r2")}})
		if err == nil {
			node.Close()
		}
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v, want %q", c.EtcdConfig, err, c.want)
		}
	}
}
