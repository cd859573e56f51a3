package hub

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"qeval/internal/weights"
)

const (
	configFile   = "config.json"
	wholeWeights = "model.safetensors"
	shardIndex   = "model.safetensors.index.json"
	maxSuggested = 40
)

var (
	essentialFiles = []string{configFile, "tokenizer.json", "tokenizer_config.json"}
	// extraFiles change no score, so a cache that lacks them still works offline.
	extraFiles = regexp.MustCompile(`^(generation_config\.json|special_tokens_map\.json|adapter_config\.json|` +
		`chat_template\.(jinja|json)|README\.md|(?i:(licen[cs]e|notice|use_policy)(\.md|\.txt)?))$`)
	splitGGUF = regexp.MustCompile(`^(.*)-(\d{5})-of-(\d{5})\.gguf$`)
)

// An obtainer makes a listed file present, and returns its path.
type obtainer func(name string, essential bool) (string, error)

// selectFiles calls obtain for each file that a spec needs.
func selectFiles(s spec, files listing, obtain obtainer) error {
	if s.file == "" {
		return selectModel(s, files, obtain)
	}
	if !files.has(s.file) {
		similar := files.matching(func(name string) bool {
			return strings.HasPrefix(name, s.file+"/") || path.Ext(s.file) != "" && strings.EqualFold(path.Ext(name), path.Ext(s.file))
		})
		if len(similar) == 0 {
			similar = files.matching(func(string) bool { return true })
		}
		return fmt.Errorf("found no file %q, but these:%s", s.file, suggest(s, similar))
	}
	names := []string{s.file}
	if parts := splitGGUF.FindStringSubmatch(s.file); parts != nil {
		count, _ := strconv.Atoi(parts[3]) // five digits
		for i := range count {
			names = append(names, fmt.Sprintf("%s-%05d-of-%s.gguf", parts[1], i+1, parts[3]))
		}
		slices.Sort(names)
	}
	return obtainAll(slices.Compact(names), files, obtain)
}

func selectModel(s spec, files listing, obtain obtainer) error {
	names := files.matching(func(name string) bool { return path.Dir(name) == "." && path.Ext(name) == ".safetensors" })
	if len(names) == 0 && !files.has(shardIndex) {
		return explainNoWeights(s, files)
	}
	// Small files go first, so that a refusal comes before the wait.
	for _, name := range files.matching(func(name string) bool { return slices.Contains(essentialFiles, name) || extraFiles.MatchString(name) }) {
		if _, err := obtain(name, slices.Contains(essentialFiles, name)); err != nil {
			return err
		}
	}
	// Some repositories hold their weights twice, as Mistral's do in consolidated.safetensors.
	if files.has(wholeWeights) {
		names = []string{wholeWeights}
	} else if files.has(shardIndex) {
		index, err := obtain(shardIndex, true)
		if err != nil {
			return err
		}
		if names, err = weights.ListedShards(index); err != nil {
			return err
		}
	}
	return obtainAll(names, files, obtain)
}

// obtainAll takes only listed names, and so none outside the repository's folder.
func obtainAll(names []string, files listing, obtain obtainer) error {
	for _, name := range names {
		if !files.has(name) {
			return fmt.Errorf("the shard %q is missing", name)
		}
	}
	for _, name := range names {
		if _, err := obtain(name, true); err != nil {
			return err
		}
	}
	return nil
}

func explainNoWeights(s spec, files listing) error {
	named := files.matching(func(name string) bool { return path.Ext(name) == ".gguf" || path.Ext(name) == ".safetensors" })
	if len(named) > 0 {
		return fmt.Errorf("found no safetensors model at the top of the repository; name one file:%s", suggest(s, named))
	}
	if files.has("pytorch_model.bin") || files.has("pytorch_model.bin.index.json") {
		return errors.New("the weights are a PyTorch pickle, which is not read; use a revision or a copy with safetensors")
	}
	return errors.New("found no safetensors or GGUF weights")
}

// matching returns the names that keep accepts, in order.
func (l listing) matching(keep func(name string) bool) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(l)), func(name string) bool { return !keep(name) })
}

// suggest spells files as the user would type them, one a line, and a split GGUF once.
func suggest(s spec, names []string) string {
	names = slices.DeleteFunc(names, func(name string) bool {
		parts := splitGGUF.FindStringSubmatch(name)
		return parts != nil && parts[2] != "00001" || strings.ContainsFunc(name, func(r rune) bool { return !strconv.IsPrint(r) })
	})
	prefix := specPrefix + s.repository
	if s.revision != "main" {
		prefix += "@" + strings.ReplaceAll(s.revision, "/", "%2F")
	}
	var lines strings.Builder
	for _, name := range names[:min(len(names), maxSuggested)] {
		fmt.Fprintf(&lines, "\n  %s/%s", prefix, name)
	}
	if len(names) > maxSuggested {
		fmt.Fprintf(&lines, "\n  and %d more", len(names)-maxSuggested)
	}
	return lines.String()
}
