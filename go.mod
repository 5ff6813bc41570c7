module github.com/tendril/tendril

go 1.26.8

require golang.org/x/text v0.45.0
