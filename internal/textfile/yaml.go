package textfile

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/goccy/go-yaml"
)

// ReadYAML decodes the named file into v. An unknown or repeated key is an
// error, and errors give the file and line.
func ReadYAML[T any](path string, limit int64, v *T) error {
	text, err := ReadFile(path, limit)
	if err != nil {
		return err
	}
	return Locate(path, yaml.UnmarshalWithOptions(text, v, yaml.Strict()))
}

// Locate rewrites an error of the YAML library as "path:line: cause".
func Locate(path string, err error) error {
	if located, ok := errors.AsType[yaml.Error](err); ok && located.GetToken() != nil {
		return fmt.Errorf("%s:%d: %s", path, located.GetToken().Position.Line, located.GetMessage())
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// JSON returns a JSON or YAML object as JSON. JSON is left as it is, for its
// reader to judge by the stricter rules.
func JSON(path string, text []byte) ([]byte, error) {
	trimmed := bytes.TrimSpace(text)
	if len(trimmed) == 0 {
		return nil, fmt.Errorf("%s is empty", path)
	}
	if trimmed[0] == '{' {
		return text, nil
	}
	converted, err := yaml.YAMLToJSON(text)
	return converted, Locate(path, err)
}
