-- The page at "/", which orders a report and shows its progress. EventSource cannot send an API key, so it reads the
-- events with fetch.
return [[
<!doctype html>
<title>Primes</title>
<form>
  <label>API key <input name="key" type="password" required></label>
  <label>Count primes up to <input name="limit" type="number" value="20000000"></label>
  <button>Order</button>
</form>
<progress value="0"></progress> <output></output>
<script>
document.forms[0].onsubmit = async (event) => {
  event.preventDefault();
  const { key, limit } = event.target.elements;
  const headers = { Authorization: "Bearer " + key.value };
  const body = JSON.stringify({ limit: limit.valueAsNumber });
  const order = await (await fetch("/reports", { method: "POST", headers, body })).json();
  const output = document.querySelector("output");
  if (order.error) return (output.value = order.error);
  const response = await fetch(`/reports/${order.id}/events`, { headers });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let part, unread = ""; !(part = await reader.read()).done; ) {
    const events = (unread + part.value).split("\n\n");
    unread = events.pop();
    for (const report of events.map((text) => JSON.parse(text.slice("data: ".length)))) {
      document.querySelector("progress").value = report.result ? 1 : (report.progress ?? 0);
      output.value = report.result ? `${report.result.count} primes` : report.state;
    }
  }
};
</script>
]]
