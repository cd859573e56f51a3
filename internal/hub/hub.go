// Package hub downloads from the Hugging Face Hub into the cache that its Python clients use.
package hub

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

// Progress is told how many of a file's bytes have arrived. It may be nil.
type Progress func(file string, done, total int64)

// IsSpec reports whether a model's name is one for Fetch, and not a path.
func IsSpec(name string) bool { return strings.HasPrefix(name, specPrefix) }

// Fetch returns the folder of hf:OWNER/NAME[@REV], or the file of hf:OWNER/NAME[@REV]/FILE,
// after downloading what the cache lacks. Any shard of a split GGUF brings the others.
// Unless accept is nil, it must pass a folder's config.json before the weights are downloaded.
func Fetch(ctx context.Context, spec string, progress Progress, accept func(configPath string) error) (localPath string, err error) {
	return fetch(ctx, models, spec, progress, accept)
}

// FetchDataset is Fetch for one file of a dataset repository: hf:OWNER/NAME[@REV]/FILE.
func FetchDataset(ctx context.Context, spec string, progress Progress) (localPath string, err error) {
	return fetch(ctx, datasets, spec, progress, nil)
}

func fetch(ctx context.Context, kind repositoryKind, text string, progress Progress, accept func(string) error) (string, error) {
	wanted, err := parseSpec(kind, text)
	if err != nil {
		return "", err
	}
	env, err := readEnvironment()
	if err != nil {
		return "", err
	}
	if progress == nil {
		progress = func(string, int64, int64) {}
	}
	f := fetcher{spec: wanted, client: newClient(env), cache: newCache(env.cache, wanted), progress: progress, accept: accept}
	commit, err := f.run(ctx)
	if err != nil {
		return "", env.hideToken(fmt.Errorf("%s: %w", text, err))
	}
	return f.cache.snapshotPath(commit, wanted.file), nil
}

// A fetcher is the state of one call of Fetch.
type fetcher struct {
	spec     spec
	client   *client
	cache    cache
	progress Progress
	accept   func(configPath string) error // may be nil
}

// run returns the commit whose snapshot has the wanted files.
func (f *fetcher) run(ctx context.Context) (string, error) {
	cached, cacheErr := f.findCached()
	isCached := cacheErr == nil
	if f.client.offline {
		if !isCached {
			return "", fmt.Errorf("%w; downloads are off, as HF_HUB_OFFLINE or TRANSFORMERS_OFFLINE is set", cacheErr)
		}
		return cached, nil
	}
	// With a copy to fall back on, an absent hub is not worth waiting for.
	f.client.impatient = isCached
	commit, err := f.client.resolve(ctx, f.spec)
	if err == nil {
		f.client.impatient = isCached && commit == cached
		err = f.downloadCommit(ctx, commit)
	}
	if err != nil && f.client.impatient && ctx.Err() == nil {
		return cached, nil
	}
	return commit, err
}

// findCached returns the revision's commit, if the cache has all that is essential.
func (f *fetcher) findCached() (string, error) {
	commit, ok := f.cache.commit(f.spec.revision)
	if !ok {
		return "", errors.New("not in the cache " + f.cache.root)
	}
	files, ok := f.cache.listing(commit)
	if !ok {
		files = f.cache.presentFiles(commit)
	}
	return commit, selectFiles(f.spec, files, func(name string, essential bool) (string, error) {
		if essential && !f.cache.has(commit, name, files[name]) {
			return "", fmt.Errorf("%s is not in the cache %s", name, f.cache.root)
		}
		return f.cache.snapshotPath(commit, name), nil
	})
}

func (f *fetcher) downloadCommit(ctx context.Context, commit string) error {
	files, wasListed := f.cache.listing(commit)
	if !wasListed {
		var err error
		if files, err = f.client.list(ctx, f.spec, commit); err != nil {
			return err
		}
		// A gated repository hides its hashes until access is granted.
		if files.hasAllHashes() {
			if err := f.cache.saveListing(commit, files); err != nil {
				return err
			}
		}
	}
	err := selectFiles(f.spec, files, func(name string, _ bool) (string, error) {
		if !f.cache.has(commit, name, files[name]) {
			if err := f.download(ctx, commit, name, files[name]); err != nil {
				return "", fmt.Errorf("%s: %w", name, err)
			}
		}
		path := f.cache.snapshotPath(commit, name)
		if name == configFile && f.accept != nil {
			return path, f.accept(path)
		}
		return path, nil
	})
	if err != nil {
		return err
	}
	// Only now, so that a broken update leaves the older commit usable offline.
	return f.cache.saveCommit(f.spec.revision, commit)
}
