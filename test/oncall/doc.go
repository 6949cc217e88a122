// Package oncall tests what whoever is on call uses, on running replicas: the commands, the status page in Chromium,
// the alerts and the dashboard.
package oncall
