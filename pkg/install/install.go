package install

import (
	"errors"
	"fmt"
	"os/user"
	"path/filepath"

	"github.com/lite/lite/packaging"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/hostfs"
	"github.com/lite/lite/pkg/shell"
)

// Request is what `lite install` was given.
type Request struct {
	Flags map[string][]string // the values, by setting name
	File  string              // a configuration file to copy settings from
	// Check adds what upstream's components find wrong.
	Check func(config.Config, *config.Problems)
}

// Plan is an installation that has passed every check.
type Plan struct {
	Config   config.Config
	Warnings []string

	layout  Layout
	hadUnit bool
	moved   bool // to another data directory
	sources []source
	paths   []servicePath
	dropIn  string
}

// Prepare checks a request against the installed settings and the machine. It changes nothing.
func (l Layout) Prepare(r Request) (p *Plan, err error) {
	p = &Plan{layout: l}
	p.hadUnit, err = l.hasUnit()
	if err != nil {
		return nil, err
	}
	if r.File != "" {
		r.Flags, err = l.withFile(r.Flags, r.File)
		if err != nil {
			return nil, err
		}
	}
	from := l.defaults()
	installed, _ := config.Load(from)
	from.Flags = r.Flags
	cfg, problems := config.Load(from)
	r.Check(cfg, problems)
	if problems.Err() != nil {
		return nil, problems
	}
	p.Config = cfg
	p.checkMove(installed.DataDir, problems)
	if hostfs.Within(hostfs.Resolve(string(cfg.DataDir)), "/tmp", "/var/tmp") {
		problems.Warnf("data-dir: the system clears out %s, at a reboot or by age", cfg.DataDir)
	}

	if l.User {
		if p.hasNode() {
			problems.Errorf("node: a user's service cannot run pods: use sudo, and leave out --user")
		}
		problems.Add("https-listen-port", checkUserPort(cfg.HTTPSListenPort))
		p.dropIn = userDropIn(l.Config) + dataDirComment + unitWord(string(cfg.DataDir)) + "\n"
	} else if err := p.fitSandbox(problems); err != nil {
		return nil, err
	}
	if problems.Err() != nil {
		return nil, problems
	}
	if err := cfg.DataDir.CheckFormat(); err != nil {
		return nil, err
	}
	if err := l.checkHolder(cfg.DataDir); err != nil {
		return nil, err
	}
	p.sources, err = readSources(l.Config)
	if err != nil {
		return nil, err
	}
	p.Warnings = problems.Warnings
	return p, record(p.sources, cfg, r.Flags)
}

func (p *Plan) hasNode() bool { return p.Config.Node == config.NodeLocal }

// fitSandbox works out what the system's service must reach, and checks that it can.
func (p *Plan) fitSandbox(problems *config.Problems) error {
	a, found, err := p.layout.findAccount()
	if err != nil {
		return err
	}
	if p.hasNode() {
		if owner, other := p.Config.DataDir.OtherOwner(); other && (owner.UID != a.uid || isLink(string(p.Config.DataDir))) {
			problems.Errorf("data-dir: the local node runs as root, but %s belongs to user %d: run `chown -R root:` on it",
				p.Config.DataDir, owner.UID)
		}
		a = root
	} else if found && a.uid >= firstLoginUID {
		problems.Warnf("the service runs as the existing user %s, which is not a system user: "+
			"whoever logs in as it administers the cluster", accountName)
	}
	p.paths = pathsOf(p.Config, hostfs.Resolve)
	for _, path := range p.layout.configPaths() {
		if isLink(path) {
			p.paths = append(p.paths, servicePath{setting: "config", path: path, real: hostfs.Resolve(path)})
		}
	}
	for _, used := range p.paths {
		problems.Add(used.setting, p.layout.checkPath(used, a))
		if used.secret && readableByAll(used) {
			problems.Warnf("%s: every user may read %s: run `chmod o-r %s`, and install again",
				used.setting, used.path, shell.Quote(used.real))
		}
	}
	p.dropIn = systemDropIn(p.paths, p.Config.HTTPSListenPort)
	return nil
}

// Apply installs the service, and returns once it is ready. Every step can be
// repeated, so a second run finishes one that was cut short.
func (p *Plan) Apply(say func(format string, args ...any)) error {
	l := p.layout
	a, err := l.ensureAccount()
	if err != nil {
		return err
	}
	if err := p.writeProgram(say); err != nil {
		return fmt.Errorf("%w: mend that and run `%s` again", err, l.command("lite install"))
	}
	from, to := root, a
	if p.hasNode() {
		from, to = a, root
	}
	// The files are about to change hands, or the pods to lose their node.
	if hadNode := exists(l.nodeDropIn()); p.hasNode() != hadNode || hadNode && p.moved {
		_, _ = l.Systemctl("stop", unitName) // it fails if there is no unit yet
		if hadNode {
			if err := l.RemoveNode(); err != nil {
				return err
			}
		}
	}
	for _, used := range p.paths {
		if !used.written() {
			continue
		}
		left, err := provide(used, from, to)
		if err != nil {
			return fmt.Errorf("cannot give %s to the service's user: %w: choose another %s", used.path, err, used.setting)
		}
		for _, what := range left {
			say("kept the owner of %s", what)
		}
	}
	if err := p.writeSettings(a, say); err != nil {
		return fmt.Errorf("%w: mend that and run `%s` again", err, l.command("lite install"))
	}
	if err := p.shareFiles(to, say); err != nil {
		return err
	}
	// Enabling also has systemd read the unit again.
	if _, err := l.Systemctl("enable", "--force", unitName); err != nil {
		return err
	}
	if err := l.restart(); err != nil {
		return err
	}
	say("%s is enabled and running, with its data in %s", unitName, p.Config.DataDir)
	if me, err := user.Current(); l.User && (err != nil || !exists("/var/lib/systemd/linger/"+me.Username)) {
		say("it stops when you log out; to run it from boot, run `loginctl enable-linger`")
	}
	return nil
}

func (p *Plan) writeProgram(say func(string, ...any)) error {
	l := p.layout
	if l.Packaged {
		say("the package's binary and unit are used: upgrade those with the package manager")
		if !p.hadUnit {
			return nil
		}
		say("removing %s and %s, which hide them", l.Binary, l.Unit)
		return remove(l.Binary, l.Unit)
	}
	if err := copySelf(l.Binary); err != nil {
		return err
	}
	if err := writeFile(l.Unit, l.unitText()); err != nil {
		return err
	}
	say("installed %s and %s", l.Binary, l.Unit)
	return nil
}

func (p *Plan) writeSettings(a account, say func(string, ...any)) error {
	l := p.layout
	for _, s := range p.sources {
		if s.secret {
			if err := makePrivate(s.path); err != nil {
				return err
			}
		}
		if s.changed {
			if err := writeFile(s.path, string(s.text)); err != nil {
				return err
			}
			say("wrote the settings to %s", s.path)
		}
	}
	for _, path := range l.configPaths() {
		if err := a.share(path); err != nil {
			return err
		}
	}
	node := ""
	if p.hasNode() {
		node = packaging.NodeDropIn
	}
	return l.setDropIns(p.dropIn, node)
}

// shareFiles comes after writeSettings, which opens the directory that most of them are in.
func (p *Plan) shareFiles(a account, say func(string, ...any)) error {
	for _, used := range p.paths {
		if used.written() {
			continue
		}
		if shared, err := a.shareFile(used); err != nil {
			return fmt.Errorf("cannot let the group %s read %s: %w: choose another %s", accountName, used.path, err, used.setting)
		} else if shared {
			say("let the group %s read %s", accountName, used.path)
		}
	}
	return nil
}

// setDropIns removes one whose text is empty.
func (l Layout) setDropIns(own, node string) error {
	defer removeIfEmpty(filepath.Dir(l.dropIn()))
	set := func(path, text string) error {
		if text == "" {
			return remove(path)
		}
		return writeFile(path, text)
	}
	return errors.Join(set(l.dropIn(), own), set(l.nodeDropIn(), node))
}
