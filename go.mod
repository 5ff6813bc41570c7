module github.com/tendril/tendril

go 1.26.8

require (
	github.com/go-json-experiment/json v1.27.2
	golang.org/x/text v0.45.0
)
