// Package wellknown has the labels that one feature sets and another reads.
package wellknown

// LabelManaged is on each object that lite applies from a manifest. A file cannot set it.
const LabelManaged = "lite.internal/managed"
