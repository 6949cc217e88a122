domain: shop
descriptors:
	- key: user
