package redact_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/asa/icon/redact"
	"github.com/tendril/tendril/internal/need"
)

func ExampleText() {
	fmt.Println(redact.Text("neighbor 10.0.12.2 password 7 0822455D0A16\nset community 65000:100"))
	// Output:
	// neighbor 10.0.12.2 password 7 [REDACTED]
	// set community 65000:100
}

// In each sample, § stands for a secret. All else must stay.
var samples = []string{
	"enable secret level 15 5 §",
	"username ops PASSWORD § role admin\r\nhostname r1\r\n",
	"local-user ops password irreversible-cipher §",
	"ospf authentication-mode hmac-sha256 1 cipher §",
	"snmp-agent community read cipher § acl 2000",
	"snmp-server host 192.0.2.9 vrf mgmt informs version 2c § udp-port 162",
	"snmp-server user u g v3 auth sha § priv aes 128 §",
	"ntp authentication-key 1001 md5 § 7",
	"set system ntp authentication-key 1 type md5 value \"§\"",
	"set security ike policy p pre-shared-key ascii-text \"§\"",
	"standby 1 authentication §\nvrrp 2 authentication text §",
	"standby 1 authentication md5 key-string 7 §",
	"radius server a\n address ipv4 192.0.2.1\n key §",
	"pre-shared-key address 192.0.2.1 key §",
	"set psksecret ENC §",
	"/ppp secret add name=ops password=§ service=any",
	"auth_pass §",
	"/snmp community set name=§ addresses=10.0.0.0/8",
	"cak 7 §\nneighbor 192.0.2.1 md5 §\nset snmp trap-group § targets 192.0.2.9",
	"Community name: §\nkey 1 -- text \"§\"",
	"rocommunity § 10.0.0.0/8\ncom2sec local default §",
	"createUser ops SHA \"§\" AES §",
	"192.0.2.1 192.0.2.2 : PSK \"§\"",
	"configure {\n  snmp {\n    community \"§\" {\n  }\n  policy {\n    community CUST {",
	"ansible_become_pass: §\nport: 22",
	"private_key: |\n  §\nport: 22",
	"{'clientSecret': '§', 'port': 22}",
	`{"snmp":{"community":"§"},"bgp":{"community":"65000:1"}}`,
	`{"log":"{\"cli\":\"key-string §\\nexit\"}"}`,
	`{"reply":"\u003cpassword\u003e§\u003c/password\u003e"}`,
	"<a:auth-key x=\"1\"><![CDATA[§]]></a:auth-key>",
	"PGPASSWORD=§ psql -h db",
	"sshpass -p § ssh -p 830 r1",
	"curl -u ops:§ --api-key § https://192.0.2.1/",
	"snmpget -v3 -a SHA -A § -X § 192.0.2.1",
	"X-Auth-Token: §\nAuthorization: Basic §\nAccept: text/plain",
	"the password for ops on r2 is § so log in",
	"change the password to § on r3",
	"rpc-error: bad command 'neighbor 10.0.0.2 password § ' at line 3",
	"\taead rfc4106(gcm(aes)) § 128\n\tauth-trunc hmac(sha256) § 128",
	"create account admin noc §\ncreate account user ops encrypted §",
	"env:\n- name: RADIUS_SECRET\n  value: §\n- name: RADIUS_HOST\n  value: 192.0.2.1",
	`{"path":"/aaa/server[address=192.0.2.1]/config/secret-key","val":"§"}`,
	"hostname,username,password,site\r\nsw1,ops,§,west\r\n\"sw,2\",,\"§\",east\r\n\r\na,b,c,d",
	"| Device | Password |\n|---|---|\n| sw1 | § |\nThat is all",
	"User     Role    Password\n-----    ----    --------\nops      admin   §\n",
	"Neighbor   AS      Community\n10.0.0.1   65001   65000:100\n\nuser ops, wrong password, retrying\nlink eth1, down, no carrier",
	`get(url, auth=("ops", "§"))`,
	"echo 'ops:§' | chpasswd\nracadm -r 192.0.2.1 -u root -p § getsysinfo",
	"10 SHA1 §\n",
	"key chain KC-Ospf-2024 on Port-channel10 of CoreSwitch01 failed after 1500ms: the key on edge-sw-0042 is for task-gbhg69jtv6znk5",
	"push the key to core-sw-01 and Bundle-Ether100, then log in to Spine01East as agent@r1",
	"the format in which the private key part is returned, with the password, is unknown\nsee RFC 7030, section 4",
	"password:\n  min-length: 12\n  algorithm: scrypt\n  server: 192.0.2.1\nhostname: core-sw-01",
	"GET https://192.0.2.1/restconf/data/openconfig-interfaces:interfaces/interface=HundredGigE0%2F0%2F0%2F1?depth=unbounded",
	"X-Request-Id: Rk2mZ8qLw5Tn0Xv7Bc4P\nX-Frame-Options: SAMEORIGIN",
	"# set the user password\ninterface eth1 mtu 1500",
	"key chain K\n key 10\ntunnel key 4242\nntp server 192.0.2.1 key 1\ncrypto key generate rsa",
	"aaa authentication login default local\nip ospf authentication message-digest\nip ospf authentication key-chain K",
	"The password is wrong, and the token expired. Password authentication failed for agent@r1.",
	"+ 10.0.0.4/32 via 10.3.4.4\n2027-01-02 10:00:00 +0100 ietf-ip@2018-02-22.yang aes128-gcm@openssh.com",
}

func TestOnlyTheSecretGoes(t *testing.T) {
	for _, sample := range samples {
		want := strings.ReplaceAll(sample, "§", redact.Mask)
		for _, secret := range []string{"madeUp-42x", "lowercase", "n0t#re4l!", redact.Mask} {
			if got := redact.Text(strings.ReplaceAll(sample, "§", secret)); got != want {
				t.Errorf("with %s:\n got %q\nwant %q", secret, got, want)
			}
		}
	}
}

func TestAPhraseGoesWhole(t *testing.T) {
	if got := redact.Text("wpa-passphrase dreamt up\n password made up phrase\nexit"); strings.Contains(got, "up") || !strings.HasSuffix(got, "\nexit") {
		t.Errorf("got %q", got)
	}
}

func TestSecretsKnownByTheirColumn(t *testing.T) {
	public, private := strings.Repeat("A", 43)+"=", strings.Repeat("B", 43)+"="
	for _, sample := range []string{
		"wg0\t§\t" + public + "\t51820\toff", "wg0\t" + public + "\t§\t192.0.2.1:51820\t10.0.0.0/8", "# client\tserver\tsecret\nbranch * § ",
	} {
		if got := redact.Text(strings.ReplaceAll(sample, "§", private)); got != strings.ReplaceAll(sample, "§", redact.Mask) {
			t.Errorf("got %q", got)
		}
	}
}

func TestOnlyThePrivateMembersOfAWebKeyGo(t *testing.T) {
	for _, sample := range []string{
		`{"kty":"EC","crv":"P-256","x":"bWFkZS11cC14","y":"bWFkZS11cC15","d":"§"}`,
		`{"k":"§","kid":"backup-2027","kty":"oct"}`,
		`[{"kty":"RSA","n":"bWFkZS11cC1u","e":"AQAB","d":"§","p":"§","q":"§","dp":"§","dq":"§","qi":"§","oth":[{"r":"§","d":"§","t":"§"}]}]`,
		`{"log":"loaded {\"kty\": \"oct\", \"k\": \"§\"}"}`,
		"{'kty': 'OKP', 'crv': 'Ed25519', 'd': '§'}",
		"kty: oct\r\nk: §\r\nalg: HS256\r\n",
		`{"d":"bWFkZS11cC1k","p":"not in a key"}`,
	} {
		in, want := strings.ReplaceAll(sample, "§", "bWFkZS11cC_z-WNyZXQ"), strings.ReplaceAll(sample, "§", redact.Mask)
		if got := redact.Text(in); got != want {
			t.Errorf("got %s\nwant %s", got, want)
		}
		if value := jsontext.Value(in); value.IsValid() && string(redact.JSON(value)) != want {
			t.Errorf("as JSON, got %s\nwant %s", redact.JSON(value), want)
		}
	}
}

func TestSharedCorpus(t *testing.T) { testCorpus(t, need.Shared(t, "icon/redaction.jsonl")) }

// The cases are model-labelled, and their secrets made up.
func TestSecretsInManyLayouts(t *testing.T) { testCorpus(t, "testdata/cases.jsonl") }

func testCorpus(t *testing.T, path string) {
	corpus, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(corpus)) {
		var c struct {
			Text       string
			Hide, Keep []string
		}
		if err := json.Unmarshal([]byte(line), &c, json.MatchCaseInsensitiveNames(true)); err != nil {
			t.Fatal(err)
		}
		quoted, _ := json.Marshal(c.Text)
		var fromJSON string
		if err := json.Unmarshal([]byte(redact.Text(string(quoted))), &fromJSON); err != nil {
			t.Errorf("%s is no longer JSON: %v", quoted, err)
		}
		results := []string{redact.Text(c.Text), fromJSON}
		if value := jsontext.Value(c.Text); value.IsValid() {
			results = append(results, string(redact.JSON(value)))
		}
		for _, got := range results {
			checkCase(t, got, c.Hide, c.Keep)
		}
	}
}

func checkCase(t *testing.T, got string, hide, keep []string) {
	t.Helper()
	for _, secret := range hide {
		for i := 0; i == 0 || i+8 <= len(secret); i++ {
			if piece := secret[i:min(i+8, len(secret))]; strings.Contains(got, piece) && !strings.Contains(strings.Join(keep, " "), piece) {
				t.Errorf("%q is left in %q", piece, got)
				break
			}
		}
	}
	for _, kept := range keep {
		if !strings.Contains(got, kept) {
			t.Errorf("%q is gone from %q", kept, got)
		}
	}
}

func TestJSON(t *testing.T) {
	for in, want := range map[string]string{
		`{"password":1234,"secrets":["a","b"],"n":1e3,"cli":["password x1"]}`: `{"password":"§","secrets":["§","§"],"n":1e3,"cli":["password §"]}`,
		`[{"value":"x1","name":"DB_PASSWORD"},{"name":"mtu","value":"9000"}]`: `[{"value":"§","name":"DB_PASSWORD"},{"name":"mtu","value":"9000"}]`,
		`{"password":"cut off`: `"{\"password\":\"§"`,
	} {
		if got := string(redact.JSON(jsontext.Value(in))); got != strings.ReplaceAll(want, "§", redact.Mask) {
			t.Errorf("%s became %s", in, got)
		}
	}
}

func FuzzRedact(f *testing.F) {
	for _, sample := range samples {
		f.Add(sample)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if got := redact.Text(text); got != text && !strings.Contains(got, redact.Mask) {
			t.Errorf("%q became %q", text, got)
		}
		if got := redact.JSON(jsontext.Value(text)); text != "" && !got.IsValid() {
			t.Errorf("%q became %q, which is not JSON", text, got)
		}
	})
}
