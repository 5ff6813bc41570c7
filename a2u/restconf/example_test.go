package restconf_test

import (
	"crypto/x509"
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/tendril/tendril/a2u/northbound"
	"github.com/tendril/tendril/a2u/restconf"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/internal/must"
)

func ExampleNewHandler() {
	authority := must.Get(pki.NewAuthority("example.net"))
	api := must.Get(northbound.New(northbound.Config{})) // a node gives its Service and Mux
	handler := restconf.NewHandler(api, authority.Trust())

	request := httptest.NewRequest(http.MethodGet, "https://r1/restconf", nil)
	request.TLS.PeerCertificates = []*x509.Certificate{must.Get(authority.Issue(pki.Operator())).Certificate}
	response := httptest.NewRecorder()
	handler.ServeHTTP(response, request)
	fmt.Print(response.Body)
	// Output: {"ietf-restconf:restconf":{"data":{},"operations":{},"yang-library-version":"2019-01-04"}}
}
