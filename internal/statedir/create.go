package statedir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/acp/pki"
)

// Init makes the directory of a domain's first node, which is its supervisor
// and keeps the CA, and the credential of its operator. The authority must have
// issued nothing yet; from here on use [Dir.Authority].
func Init(path string, authority *pki.Authority, node string) (*Dir, error) {
	sets, err := found(authority, []Member{{path, node}})
	if err != nil {
		return nil, err
	}
	return sets[0].create(path, (*Dir).WriteFile)
}

// A Member is a node of a lab and the path of its directory.
type Member struct{ Path, Name string }

// Provision makes a new domain for a lab. The first member is the supervisor,
// and each is given the operator's credential and knows all the others. Nothing
// is flushed to disk.
func Provision(domain string, members []Member) error {
	authority, err := pki.NewAuthority(domain)
	if err != nil {
		return err
	}
	sets, err := found(authority, members)
	if err != nil {
		return err
	}
	write := func(d *Dir, name string, data []byte) error { return os.WriteFile(d.File(name), data, 0o600) }
	for i, member := range members {
		if _, err := sets[i].create(member.Path, write); err != nil {
			return err
		}
	}
	return nil
}

// Create makes the directory of a node that has enrolled.
func Create(path string, keyring *pki.Keyring, supervisor pki.Member) (*Dir, error) {
	files := keyringFiles(keyring)
	text, err := json.Marshal([]pki.Member{supervisor})
	files.add(membersFile, text, err)
	return files.create(path, (*Dir).WriteFile)
}

// Prepare makes an empty directory for a node if there is none, and fails if
// one is already there. It lets a node find that out before it spends an invitation.
func Prepare(path string) (*Dir, error) {
	d, err := at(path)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(d.path, 0o700); err != nil {
		return nil, fmt.Errorf("%w: name a directory that you can write with --state-dir", err)
	}
	if _, err := os.Lstat(d.File(formatFile)); err == nil {
		return nil, fmt.Errorf("%s already holds a node: name another --state-dir, or remove this one to start afresh", d.path)
	}
	for _, name := range []string{"ca.pem", "ca.key", "node.pem", "node.key", "agent.pem", "agent.key", "operator.pem", "operator.key", ledgerFile} {
		if _, err := os.Lstat(d.File(name)); !errors.Is(err, fs.ErrNotExist) {
			return nil, errors.Join(err, fmt.Errorf("%s is in the way: move it, or name another --state-dir", d.File(name)))
		}
	}
	if entries, err := os.ReadDir(d.path); err == nil && len(entries) == 0 {
		_ = os.Chmod(d.path, 0o700) // a mounted volume may refuse; the files are private anyway
	}
	return d, nil
}

// A fileSet is the contents of a new directory.
type fileSet struct {
	files []file
	err   error
}

type file struct {
	name string
	data []byte
}

// found issues the first credentials of a domain and returns each member's files.
func found(authority *pki.Authority, members []Member) ([]*fileSet, error) {
	if len(members) == 0 {
		return nil, errors.New("a domain needs at least one node")
	}
	operator, err := authority.Issue(pki.Operator())
	if err != nil {
		return nil, err
	}
	sets := make([]*fileSet, len(members))
	for i, member := range members {
		keyring, err := authority.IssueNode(member.Name, i == 0)
		if err != nil {
			return nil, err
		}
		sets[i] = keyringFiles(keyring)
		sets[i].addCredential("operator", operator)
	}
	records, err := authority.Records()
	if err != nil {
		return nil, err
	}
	key, err := pki.EncodeKey(authority.Key())
	sets[0].add("ca.key", key, err)
	text, err := ledgerCopy{Records: records}.encode()
	sets[0].add(ledgerFile, text, err)
	text, err = json.Marshal(records.Members())
	for _, set := range sets[1:] {
		set.add(membersFile, text, err)
	}
	return sets, nil
}

func keyringFiles(keyring *pki.Keyring) *fileSet {
	s := &fileSet{files: []file{{"ca.pem", pki.EncodeCertificate(keyring.Trust().Anchor())}}}
	s.addCredential("node", keyring.Node())
	s.addCredential("agent", keyring.Agent())
	return s
}

func (s *fileSet) addCredential(name string, c pki.Credential) {
	key, err := pki.EncodeKey(c.Key)
	s.add(name+".key", key, err)
	s.add(name+".pem", pki.EncodeCertificate(c.Certificate), nil)
}

// add takes the results of encoding a file, and keeps any error for create.
func (s *fileSet) add(name string, data []byte, err error) {
	s.files, s.err = append(s.files, file{name, data}), errors.Join(s.err, err)
}

// create writes all of the files or none.
func (s *fileSet) create(path string, write func(*Dir, string, []byte) error) (_ *Dir, err error) {
	if s.err != nil {
		return nil, s.err
	}
	d, err := Prepare(path)
	if err != nil {
		return nil, err
	}
	unlock, err := d.Lock()
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, unlock()) }()
	if _, err := Prepare(path); err != nil { // another process may have been first
		return nil, err
	}
	s.add(formatFile, fmt.Appendln(nil, format), nil)
	for i, f := range s.files {
		if err := write(d, f.name, f.data); err != nil {
			for _, written := range s.files[:i+1] {
				os.Remove(d.File(written.name))
			}
			return nil, err
		}
	}
	return d, nil
}
