// Package namespace makes Linux network namespaces that have no name and
// vanish with the process that made them. It is empty on other systems.
//
// Making one needs CAP_SYS_ADMIN, which any user has inside a user namespace:
// see [Isolate].
package namespace
