package hub

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"qeval/internal/textfile"
)

// An environment is the settings that Hugging Face's clients take from variables.
type environment struct {
	endpoint     *url.URL
	cache, token string
	offline      bool
	// How long the hub may stay silent when asked about a repository, and for a file.
	askTimeout, downloadTimeout time.Duration
}

func readEnvironment() (environment, error) {
	env := environment{
		offline:         isSet("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"),
		askTimeout:      seconds("HF_HUB_ETAG_TIMEOUT", 10*time.Second),
		downloadTimeout: seconds("HF_HUB_DOWNLOAD_TIMEOUT", 30*time.Second),
	}
	var err error
	env.endpoint, err = url.Parse(strings.TrimRight(cmp.Or(variable("HF_ENDPOINT"), "https://huggingface.co"), "/"))
	if err != nil || env.endpoint.Host == "" || env.endpoint.Scheme != "https" && env.endpoint.Scheme != "http" {
		return env, errors.New("HF_ENDPOINT is not an address such as https://huggingface.co")
	}
	home := cmp.Or(variable("HF_HOME"), filepath.Join(cmp.Or(variable("XDG_CACHE_HOME"), "~/.cache"), "huggingface"))
	if env.cache, err = expand(cmp.Or(variable("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"), filepath.Join(home, "hub"))); err != nil {
		return env, fmt.Errorf("cannot place the Hugging Face cache; set HF_HOME: %w", err)
	}
	if !env.offline && !isSet("HF_HUB_DISABLE_IMPLICIT_TOKEN") {
		env.token, err = readToken(cmp.Or(variable("HF_TOKEN_PATH"), filepath.Join(home, "token")))
	}
	return env, err
}

func readToken(path string) (string, error) {
	token := variable("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN")
	// With no home folder there is no token file.
	if path, err := expand(path); token == "" && err == nil {
		if token, err = textfile.Read(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", fmt.Errorf("reading the Hugging Face token: %w", err)
		}
	}
	token = strings.TrimSpace(token)
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", errors.New("the Hugging Face token, in HF_TOKEN or the token file, is not one word of ASCII")
	}
	return token, nil
}

// variable returns the first of some environment variables that is not blank.
func variable(names ...string) string {
	for _, name := range names {
		if value := strings.TrimSpace(os.Getenv(name)); value != "" {
			return value
		}
	}
	return ""
}

func isSet(names ...string) bool {
	return slices.Contains([]string{"1", "ON", "YES", "TRUE"}, strings.ToUpper(variable(names...)))
}

func seconds(name string, absent time.Duration) time.Duration {
	if n, err := strconv.ParseInt(variable(name), 10, 32); err == nil && n > 0 {
		return time.Duration(n) * time.Second
	}
	return absent
}

// expand replaces a leading ~ and the variables that are set, as Python's client does.
func expand(path string) (string, error) {
	path = os.Expand(path, func(name string) string { return cmp.Or(os.Getenv(name), "$"+name) })
	if path != "~" && !strings.HasPrefix(filepath.ToSlash(path), "~/") {
		return path, nil
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, path[1:]), err
}

// hideToken guards against a server that repeats the token in something that we quote.
func (e *environment) hideToken(err error) error {
	if e.token == "" || !strings.Contains(err.Error(), e.token) {
		return err
	}
	return errors.New(strings.ReplaceAll(err.Error(), e.token, "[token]"))
}
