-- Throwaway certificates for TLS.

--- Returns {ca_file, other_ca_file, server, client, stranger}; the last three are {cert_file, key_file}. The server's
--- is for `names` ("DNS:localhost,IP:127.0.0.1"), and the stranger's is signed by the other CA.
return function(lab, names)
  local base = lab:path("-")
  local function issue(name, ca, extensions)
    local signer = ca and ("-CA %s%s.crt -CAkey %s%s.key"):format(base, ca, base, ca) or ""
    local command = "openssl req -x509 -config /dev/null -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
      .. (" -subj /CN=jobq-%s -keyout %s%s.key -out %s%s.crt"):format(name, base, name, base, name)
    local output, status = lab:shell(("%s %s -addext %s"):format(command, signer, extensions))
    assert(status == 0, output)
    return { cert_file = base .. name .. ".crt", key_file = base .. name .. ".key" }
  end
  local certs = {}
  certs.ca_file = issue("ca", nil, "basicConstraints=critical,CA:TRUE").cert_file
  certs.other_ca_file = issue("other", nil, "basicConstraints=critical,CA:TRUE").cert_file
  certs.server = issue("server", "ca", "subjectAltName=" .. (names or "DNS:localhost,IP:127.0.0.1"))
  certs.client = issue("client", "ca", "extendedKeyUsage=clientAuth")
  certs.stranger = issue("stranger", "other", "extendedKeyUsage=clientAuth")
  return certs
end
