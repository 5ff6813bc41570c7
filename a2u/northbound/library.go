package northbound

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/internal/yang"
)

// The modules whose nodes this package serves.
const (
	libraryModule    = "ietf-yang-library"
	monitoringModule = "ietf-restconf-monitoring"
	subscribedModule = "ietf-subscribed-notifications"
	pushModule       = "ietf-yang-push"
)

// LibraryRevision is the revision of ietf-yang-library that is served.
const LibraryRevision = "2019-01-04"

// The datastores of RFC 8342 that exist here. Running is always empty.
const (
	Operational = "ietf-datastores:operational"
	Running     = "ietf-datastores:running"
)

// The paths that a RESTCONF server must serve, since the datastore names them.
const (
	ModulesPath       = "/yang/"                   // NAME@REVISION.yang
	StreamPath        = "/restconf/streams/"       // NETCONF/json or NETCONF/xml
	SubscriptionsPath = "/restconf/subscriptions/" // a subscription's token
)

// A libraryEntry is a module that the server implements or only imports.
type libraryEntry struct {
	Name, Revision string
	Features       []string
	ImportOnly     bool

	source string // the text, if it is built in
	path   string // or the file that holds it, if there is one
}

func (m libraryEntry) file() string { return m.Name + "@" + m.Revision + ".yang" }

func ietfModules() []libraryEntry {
	return []libraryEntry{
		{Name: libraryModule, Revision: LibraryRevision},
		{Name: "ietf-datastores", Revision: "2018-02-14"},
		{Name: "ietf-restconf", Revision: "2017-01-26"},
		{Name: monitoringModule, Revision: "2017-01-26"},
		{Name: subscribedModule, Revision: "2019-09-09", Features: []string{"encode-json", "encode-xml", "replay", "subtree", "xpath"}},
		{Name: "ietf-restconf-subscribed-notifications", Revision: "2019-11-17"},
		{Name: pushModule, Revision: "2019-09-09", Features: []string{"on-change"}},
		{Name: "ietf-inet-types", Revision: "2013-07-15", ImportOnly: true},
		{Name: "ietf-interfaces", Revision: "2018-02-20", ImportOnly: true},
		{Name: "ietf-ip", Revision: "2018-02-22", ImportOnly: true},
		{Name: "ietf-netconf-acm", Revision: "2018-02-14", ImportOnly: true},
		{Name: "ietf-network-instance", Revision: "2019-01-21", ImportOnly: true},
		{Name: "ietf-yang-patch", Revision: "2017-02-22", ImportOnly: true},
		{Name: "ietf-yang-schema-mount", Revision: "2019-01-14", ImportOnly: true},
		{Name: "ietf-yang-types", Revision: "2013-07-15", ImportOnly: true},
	}
}

type library struct {
	modules []libraryEntry
	names   []string
	id      string // changes whenever the rest does
}

func newLibrary(own []a2u.Module, dir string) (*library, error) {
	if dir != "" {
		if _, err := os.ReadDir(dir); err != nil {
			return nil, fmt.Errorf("the directory of YANG modules: %w", err)
		}
	}
	l := &library{}
	for _, m := range own {
		if want := yang.Namespace(m.Name); m.Namespace != want {
			return nil, fmt.Errorf("module %s has the namespace %q, and can be served only with %q", m.Name, m.Namespace, want)
		}
		l.modules = append(l.modules, libraryEntry{Name: m.Name, Revision: m.Revision, source: m.Source})
	}
	l.modules = append(l.modules, ietfModules()...)
	for i, m := range l.modules {
		l.names = append(l.names, m.Name)
		for _, name := range []string{m.Name + ".yang", m.file()} {
			if _, err := os.Stat(filepath.Join(dir, name)); dir != "" && err == nil {
				l.modules[i].path = filepath.Join(dir, name)
			}
		}
	}
	l.id = fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, l.modules)))
	return l, nil
}

// LibraryID returns the content-id of the YANG library.
func (s *Server) LibraryID() string { return s.library.id }

// ModuleText returns the text of the module NAME@REVISION.yang or NAME.yang.
func (s *Server) ModuleText(file string) ([]byte, error) {
	for _, m := range s.library.modules {
		switch {
		case file != m.file() && strings.TrimSuffix(file, ".yang") != m.Name:
		case m.source != "":
			return []byte(m.source), nil
		case m.path != "":
			return os.ReadFile(m.path)
		default:
			return nil, Refuse(http.StatusNotFound, yang.InvalidValue,
				"%s is the IETF's; start the node with --yang-dir naming a directory that holds it", m.file())
		}
	}
	return nil, Refuse(http.StatusNotFound, yang.InvalidValue, "there is no module %.100q; the YANG library lists them", file)
}

// yangLibrary is the container yang-library of RFC 8525.
type yangLibrary struct {
	ModuleSets []moduleSet      `json:"module-set"`
	Schemas    []librarySchema  `json:"schema"`
	Datastores []datastoreEntry `json:"datastore"`
	ContentID  string           `json:"content-id"`
}

type moduleSet struct {
	Name        string              `json:"name" yang:"key"`
	Implemented []implementedModule `json:"module"`
	Imported    []importedModule    `json:"import-only-module"`
}

type implementedModule struct {
	Name      string   `json:"name" yang:"key"`
	Revision  string   `json:"revision"`
	Namespace string   `json:"namespace"`
	Locations []string `json:"location,omitempty"`
	Features  []string `json:"feature,omitempty"`
}

type importedModule struct {
	Name      string   `json:"name" yang:"key"`
	Revision  string   `json:"revision" yang:"key"`
	Namespace string   `json:"namespace"`
	Locations []string `json:"location,omitempty"`
}

type librarySchema struct {
	Name       string   `json:"name" yang:"key"`
	ModuleSets []string `json:"module-set"`
}

type datastoreEntry struct {
	Name   yang.Name `json:"name" yang:"key"`
	Schema string    `json:"schema"`
}

// modulesState is the older form of the library, which RFC 8040 §10.1 requires.
type modulesState struct {
	ModuleSetID string        `json:"module-set-id"`
	Modules     []moduleState `json:"module"`
}

type moduleState struct {
	Name        string   `json:"name" yang:"key"`
	Revision    string   `json:"revision" yang:"key"`
	Schema      string   `json:"schema,omitempty"`
	Namespace   string   `json:"namespace"`
	Features    []string `json:"feature,omitempty"`
	Conformance string   `json:"conformance-type"`
}

// describe returns both forms of the library for a client that knows the server as origin.
func (l *library) describe(origin string) (yangLibrary, modulesState) {
	const name = "tendril"
	set, state := moduleSet{Name: name}, modulesState{ModuleSetID: l.id}
	for _, m := range l.modules {
		entry := moduleState{Name: m.Name, Revision: m.Revision, Namespace: yang.Namespace(m.Name), Features: m.Features}
		var locations []string
		if origin != "" && (m.source != "" || m.path != "") {
			entry.Schema = origin + ModulesPath + m.file()
			locations = []string{entry.Schema}
		}
		if m.ImportOnly {
			entry.Conformance = "import"
			set.Imported = append(set.Imported, importedModule{m.Name, m.Revision, entry.Namespace, locations})
		} else {
			entry.Conformance = "implement"
			set.Implemented = append(set.Implemented, implementedModule{m.Name, m.Revision, entry.Namespace, locations, m.Features})
		}
		state.Modules = append(state.Modules, entry)
	}
	return yangLibrary{
		ModuleSets: []moduleSet{set},
		Schemas:    []librarySchema{{name, []string{name}}},
		Datastores: []datastoreEntry{{Operational, name}, {Running, name}},
		ContentID:  l.id,
	}, state
}
