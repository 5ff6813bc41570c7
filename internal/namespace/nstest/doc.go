// Package nstest gives tests throw-away network namespaces joined by veths.
// Where the system refuses namespaces, the tests that ask for one skip.
//
//	func TestMain(m *testing.M) { nstest.Main(m) }
//
//	func TestPing(t *testing.T) {
//		a, b := nstest.New(t), nstest.New(t)
//		nstest.Veth(a, "eth1", b, "eth1")
//		a.Address("eth1", "10.0.0.1/24")
//		b.Address("eth1", "10.0.0.2/24")
//		a.Run("ping", "-c1", "10.0.0.2")
//	}
//
// It is empty on systems other than Linux.
package nstest
