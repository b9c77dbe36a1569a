package storage

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

const (
	// saveAgeEvery is how much of an entry's age a power cut can lose.
	saveAgeEvery = 10 * time.Minute
	// A new entry is spared for recreateGrace, as its claim may be on its way back. On a critical disk, one that does not
	// come from the manifests is spared only for criticalGrace.
	recreateGrace, criticalGrace = 10 * time.Minute, 2 * time.Minute
)

// expire ages the trash, and erases what has been there for long enough.
func (p *Provisioner) expire() (err error) {
	unlock := p.lock()
	passed, expired := time.Since(p.monitor.aged), false
	p.monitor.aged = time.Now()
	for _, t := range slices.Clone(p.trash) {
		before := t.Age
		// A new entry has not been there since the last look.
		t.Age += min(passed, max(time.Since(t.added), 0))
		switch {
		case t.Age >= p.Retention:
			p.Log.Info("erasing the data of the claim " + t.dir.claimName() + ", as its time in the trash is over")
			err, expired = cmp.Or(p.trash.markForErase(t), err), true
		case t.Age/saveAgeEvery != before/saveAgeEvery:
			_ = t.save() // then it is kept for longer
		}
	}
	unlock()
	if expired {
		return cmp.Or(err, eraseMarked(p.roots()))
	}
	return err
}

// evict erases the oldest entry in a directory's trash, and reports whether it did.
func (p *Provisioner) evict(root string, disk space) (erased bool, err error) {
	unlock := p.lock()
	var (
		oldest *trashed
		gain   int64
	)
	for _, t := range p.trash {
		if t.dir.root() == root && (t.Age >= recreateGrace || t.Age >= criticalGrace && t.Owner == "" && disk.below(criticalThreshold)) {
			if t.used == 0 {
				t.used = t.dir.usage()
			}
			oldest, gain = t, gain+t.used
		}
	}
	// Data is not given up for next to no room.
	if oldest == nil || gain < (disk.threshold(lowThreshold)-disk.free)/10 {
		unlock()
		return false, nil
	}
	news := fmt.Sprintf("the data of the claim %s was erased from the trash early, as the disk had only %s free",
		oldest.dir.claimName(), size(disk.free))
	err = p.trash.markForErase(oldest)
	unlock()
	if err != nil {
		return false, err
	}
	p.Log.Warn(news)
	p.monitor.update(func(s *monitorState) { s.erased, s.erasedAt = news, time.Now() })
	err = eraseMarked(p.roots())
	return err == nil, err
}
