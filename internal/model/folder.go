package model

import (
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"qeval/internal/jsonfile"
	"qeval/internal/textfile"
	"qeval/internal/tokenizer"
	"qeval/internal/weights"
)

const (
	configFile  = "config.json"
	adapterFile = "adapter_config.json"
)

// fromFolder makes a model of the tensors of a Hugging Face folder.
func fromFolder(set *weights.Set, name, folder string) (*Model, error) {
	config, err := readConfig(filepath.Join(folder, configFile))
	if err != nil {
		return nil, err
	}
	if err := convert(set, config); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	repository, _, _ := strings.Cut(name, "@")
	set.Metadata["general.name"] = path.Base(repository)
	if card, err := textfile.Read(filepath.Join(folder, "README.md")); err == nil {
		addLicence(set.Metadata, card)
	}
	m, err := check(set, name)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	m.setTokenizer(tokenizer.FromFolder(folder, m.vocabulary()))
	return m, nil
}

// checkConfig refuses what it can without the weights, which may take hours to download.
func checkConfig(path string) error {
	config, err := readConfig(path)
	if err == nil {
		_, err = convertConfig(config)
	}
	return err
}

func readConfig(path string) (config weights.Metadata, err error) {
	err = jsonfile.Read(path, &config)
	return config, err
}

var (
	frontMatter = regexp.MustCompile(`(?s)^\s*---[ \t]*\n(.*?\n)---`)
	// The value may be quoted, folded onto the next line, or the first of a list.
	licenceLine = regexp.MustCompile(`(?m)^license(_name|_link)?:[ \t]*(?:(?:>-?)?\n[ \t-]+)?["'\[]*([^\s"',\]][^\n"',\]]*)`)
)

// addLicence copies the licence from the front matter of a model card.
func addLicence(metadata weights.Metadata, card string) {
	for _, match := range licenceLine.FindAllStringSubmatch(frontMatter.FindString(card), -1) {
		value, _, _ := strings.Cut(match[2], " #")
		metadata["general.license"+strings.Replace(match[1], "_", ".", 1)] = strings.TrimSpace(value)
	}
}
