// Package grasp tests the GRASP commands, socket and examples with real
// daemons in namespaces, among themselves and against graspy.
//
// The tests against graspy skip unless GRASPY_DIR names a checkout of
// https://github.com/becarpenter/graspy.
package grasp
