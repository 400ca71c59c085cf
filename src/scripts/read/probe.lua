-- Does nothing but what some servers refuse: it reads a key that it has not declared, and uses MessagePack.
-- KEYS: two keys with one hash tag. Returns 1.
redis.call("EXISTS", KEYS[1] .. ":undeclared")
return cmsgpack.unpack(cmsgpack.pack(1))
