//go:build !linux

package audit

func systemTimeSource() string { return "system clock" }
