package hub

import (
	"fmt"
	"io/fs"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
)

const specPrefix = "hf:"

type repositoryKind string

const (
	models   repositoryKind = "models"
	datasets repositoryKind = "datasets"
)

// A spec names a repository at a revision, and perhaps one file in it.
type spec struct {
	kind                       repositoryKind
	repository, revision, file string
}

// A revision ends at a slash, but for the hub's own refs/pr/N and refs/convert/NAME.
var specPattern = regexp.MustCompile(`^hf:(?://)?(\w[\w.-]*/\w[\w.-]*)(?:@(refs/(?:pr|convert)/[^/]+|[^/]+))?(?:/(.*))?$`)

func parseSpec(kind repositoryKind, text string) (spec, error) {
	parts := specPattern.FindStringSubmatch(text)
	// The cache's folder names part the owner from the name with "--".
	if parts == nil || strings.Contains(parts[1], "--") {
		return spec{}, fmt.Errorf("%q is not of the form hf:OWNER/NAME[@REV][/FILE]", text)
	}
	s := spec{kind: kind, repository: parts[1], revision: "main", file: parts[3]}
	if parts[2] != "" {
		var err error
		if s.revision, err = url.PathUnescape(parts[2]); err != nil || !staysInside(s.revision) {
			return spec{}, fmt.Errorf("%s: %q is not a revision", text, parts[2])
		}
	}
	if (s.file != "" || kind == datasets) && !staysInside(s.file) {
		return spec{}, fmt.Errorf("%s: %q is not the path of a file in the repository", text, s.file)
	}
	return s, nil
}

// staysInside reports whether a slash-separated path names something below its folder.
func staysInside(path string) bool {
	return fs.ValidPath(path) && path != "." && !strings.ContainsAny(path, "\\\x00") && filepath.IsLocal(path)
}
