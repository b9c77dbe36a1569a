package config

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestASecretComesFromItsFile(t *testing.T) {
	token := "lite1-" + strings.Repeat("a", 64) + "-abcdef.0123456789abcdef"
	dir := t.TempDir()
	file := write(t, filepath.Join(dir, "config.yaml"), "role: agent\nserver: https://server.test:6443\ntoken-file: token\n")
	if cfg := load(t, Sources{File: file}); !cfg.Agent.Token.IsZero() {
		t.Errorf("with the file gone, the token is %v", cfg.Agent.Token)
	}
	for _, c := range []struct{ content, flag, want, problem string }{
		{content: token + "\n", want: token},
		{content: token, flag: token, want: token},
		{content: "\n", flag: token, want: token},
		{content: token, flag: token[:len(token)-1] + "0", problem: "keep one of them"},
		{content: token + "more", problem: "is not a whole token"},
		{content: strings.Repeat("x", 1<<20), problem: "is too long"},
	} {
		write(t, filepath.Join(dir, "token"), c.content)
		cfg, problems := Load(Sources{Base: Default(), File: file, Flags: map[string][]string{"token": {c.flag}}})
		said := strings.Join(problems.Errors, "\n")
		if c.problem == "" && (said != "" || cfg.Agent.Token.Text() != c.want) ||
			!strings.Contains(said, c.problem) || strings.Contains(said, "0123456789") {
			t.Errorf("%.100q gives %v and %q", c.content, cfg.Agent.Token, said)
		}
	}
}

func TestAJoinedAgentOnlyWarnsOfItsTokenFile(t *testing.T) {
	dir := t.TempDir()
	write(t, filepath.Join(dir, "pki", "agent", "cluster.json"), "{}")
	for _, file := range []string{write(t, filepath.Join(dir, "token"), "another program's"), dir} {
		flags := map[string][]string{"role": {"agent"}, "server": {"https://server.test"}, "data-dir": {dir}, "token-file": {file}}
		cfg, problems := Load(Sources{Base: Default(), Flags: flags})
		if problems.Err() != nil || !cfg.Agent.Token.IsZero() ||
			!strings.Contains(strings.Join(problems.Warnings, ""), "token-file is ignored") {
			t.Errorf("%s gives %+v", file, *problems)
		}
	}
}
