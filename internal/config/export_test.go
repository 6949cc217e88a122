package config

// Keys are the keys of each kind of mapping, by the name of its definition in the JSON Schema.
var Keys = map[string][]string{
	"": inDomain.keys, "descriptor": inDescriptor.keys, "rate_limit": inLimit.keys, "listed_limit": inListed.keys, "item": itemKeys,
}
