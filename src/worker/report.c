/* A hold's side of the step script: the marks that go out, and the verdicts that come back. */
#include <stdlib.h>

#include "codec/scalar.h"
#include "core.h"
#include "os/clock.h"
#include "worker/hold.h"

/* Writes a shard's claims as sized pieces, or with `out` NULL only measures them. */
static size_t copy_claims(const hold *h, int shard_index, char *out) {
  size_t used = 0;
#define PUT(data, size) (out ? (void)memcpy(out + used, data, size) : (void)0, used += (size))
  for (const claim *c = h->claims; c; c = c->next) {
    if (c->shard != shard_index) continue;
    PUT(c, sizeof *c);
    PUT(c->marks, (size_t)c->size);
    for (int i = 0; i < c->size; i++) {
      if (!c->notes[i].data) continue;
      PUT(&i, sizeof i);
      PUT(&c->notes[i].size, sizeof(size_t));
      PUT(c->notes[i].data, c->notes[i].size);
    }
    PUT(&c->size, sizeof c->size); /* an index past the end closes the notes */
  }
#undef PUT
  return used;
}

static void append(lua_State *L, int list) { lua_rawseti(L, list, (int)lua_rawlen(L, list) + 1); }

static const char *take(void *value, const char *from, size_t size) {
  memcpy(value, from, size);
  return from + size;
}

/* Appends one copied claim's words: its number, its marks, each note's position and text, and a 0. */
static const char *append_claim(lua_State *L, const char *at, int words, int numbers) {
  claim c;
  int index = 0;
  at = take(&c, at, sizeof c);
  push_int64(L, c.number);
  lua_pushvalue(L, -1);
  append(L, numbers);
  append(L, words);
  lua_pushlstring(L, at, (size_t)c.size);
  append(L, words);
  for (at = take(&index, at + c.size, sizeof index); index < c.size; at = take(&index, at, sizeof index)) {
    size_t size = 0;
    at = take(&size, at, sizeof size);
    lua_pushinteger(L, index + 1);
    append(L, words);
    lua_pushlstring(L, at, size);
    append(L, words);
    at += size;
  }
  lua_pushinteger(L, 0);
  append(L, words);
  return at;
}

/* hold:report(shard) -> words, numbers: what the step script is told, and the claims in it */
static int hold_report(lua_State *L) {
  hold *h = check_hold(L);
  int shard_index = check_shard_index(L, h, 2);
  size_t size = 0;
  size_t room = 1024;
  char *copy = NULL;
  for (;; room = size) { /* allocating can raise, so it happens outside the lock */
    copy = lua_newuserdata(L, room);
    hold_lock(h);
    size = copy_claims(h, shard_index, NULL);
    if (size <= room) break;
    hold_unlock(h);
  }
  copy_claims(h, shard_index, copy);
  int64_t accounted = h->accounted;
  double age = h->job.claim ? monotonic() - h->job.started : 0;
  hold_unlock(h);

  lua_createtable(L, 8, 0);
  int words = lua_gettop(L);
  lua_newtable(L);
  push_int64(L, accounted);
  append(L, words);
  push_int64(L, (int64_t)(age * 1e6));
  append(L, words);
  for (const char *at = copy; at < copy + size;) at = append_claim(L, at, words, words + 1);
  return 2;
}

/* hold:confirm(number, verdicts): takes in Redis's answer; "" means that the claim is no longer this worker's */
static int hold_confirm(lua_State *L) {
  hold *h = check_hold(L);
  int64_t number = luaL_checkinteger(L, 2);
  text verdicts = check_text(L, 3);
  hold_lock(h);
  claim *c = hold_find(h, number);
  for (int i = 0; c && i < c->size; i++) {
    char verdict = (char)((size_t)i < verdicts.size ? verdicts.data[i] : VERDICT_STALE);
    if (c->marks[i] == MARK_SETTLED && c->verdicts[i] != VERDICT_STALE) continue;
    if (verdict == VERDICT_OPEN || (c->marks[i] == MARK_SETTLED && verdict == VERDICT_CANCELLING)) continue;
    c->verdicts[i] = verdict;
    if (verdict == VERDICT_CANCELLING) continue;
    c->marks[i] = MARK_SETTLED;
    free(c->notes[i].data);
    c->notes[i] = (note){NULL, 0};
  }
  hold_unlock(h);
  return 0;
}

/* hold:collect(number) -> the verdicts, forgetting the claim | nothing while a job in it is unsettled */
static int hold_collect(lua_State *L) {
  hold *h = check_hold(L);
  int64_t number = luaL_checkinteger(L, 2);
  hold_lock(h);
  claim *c = hold_find(h, number);
  size_t size = c ? (size_t)c->size : 0;
  hold_unlock(h);
  char *verdicts = lua_newuserdata(L, size);

  hold_lock(h);
  bool settled = c != NULL;
  for (size_t i = 0; settled && i < size; i++) settled = c->marks[i] == MARK_SETTLED;
  for (claim **link = &h->claims; settled && *link; link = &(*link)->next) {
    if (*link != c) continue;
    *link = c->next;
    break;
  }
  hold_unlock(h);
  if (!settled) return 0;
  memcpy(verdicts, c->verdicts, size);
  claim_free(c);
  lua_pushlstring(L, verdicts, size);
  return 1;
}

void open_report(lua_State *L) {
  static const luaL_Reg methods[] = {
      {"report", hold_report}, {"confirm", hold_confirm}, {"collect", hold_collect}, {NULL, NULL}};
  add_hold_methods(L, methods);
}
