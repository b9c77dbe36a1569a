// Package wellknown has the names that one feature sets and another reads.
package wellknown

// LabelManaged is on each object that lite applies from a manifest. A file cannot set it.
const LabelManaged = "lite.internal/managed"

// IngressMark is the packet mark of the Ingress's connections to pods. NetworkPolicy applies to those, unlike the node's others.
const IngressMark = 0x2000

// DNSConfigMap, in kube-system, adds names and zones to every node's DNS.
const DNSConfigMap = "kube-dns"
