module envoy-rls

go 1.26
