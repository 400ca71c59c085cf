#include "worker/log_lines.h"

#include <stdlib.h>

enum { HEADER_BYTES = 18, MAX_LINES = 1000, MAX_BYTES = 64 << 10, MAX_LINE_BYTES = 8 << 10 };

static void drop_oldest(log_lines *lines) {
  const unsigned char *size = (const unsigned char *)lines->data + lines->start + HEADER_BYTES - 2;
  lines->start += HEADER_BYTES + (size_t)size[0] * 256 + size[1];
  lines->count--;
}

/* Writes a byte for the type, and a number with the most significant byte first. */
static char *put_number(char *at, unsigned char type, uint64_t value, int bytes) {
  *at++ = (char)type;
  while (bytes-- > 0) *at++ = (char)(value >> (8 * bytes));
  return at;
}

/* The lines move to the front only when that leaves half of the buffer free, so each byte moves once on average. */
static bool make_room(log_lines *lines, size_t more) {
  size_t used = lines->end - lines->start;
  if (lines->end + more <= lines->capacity) return true;
  if (2 * (used + more) > lines->capacity) {
    char *data = realloc(lines->data, 2 * (used + more));
    if (!data) return false;
    lines->data = data;
    if (lines->start > 0) memmove(data, data + lines->start, used);
    lines->capacity = 2 * (used + more);
  } else {
    memmove(lines->data, lines->data + lines->start, used);
  }
  lines->start = 0;
  lines->end = used;
  return true;
}

/* Cuts a message, unless that would split a character of UTF-8. */
static text cut(text message) {
  size_t size = MAX_LINE_BYTES;
  if (message.size <= size) return message;
  while (size > MAX_LINE_BYTES - 3 && (message.data[size] & 0xc0) == 0x80) size--;
  return (text){message.data, size};
}

void log_lines_add(log_lines *lines, int64_t microseconds, uint32_t attempt, text message) {
  message = cut(message);
  while (lines->count == MAX_LINES ||
         lines->end - lines->start - (size_t)lines->count * HEADER_BYTES + message.size > MAX_BYTES)
    drop_oldest(lines);
  if (!make_room(lines, HEADER_BYTES + message.size)) return;
  char *at = lines->data + lines->end;
  *at++ = (char)0x93;
  at = put_number(at, 0xcf, (uint64_t)microseconds, 8);
  at = put_number(at, 0xce, attempt, 4);
  at = put_number(at, 0xda, message.size, 2);
  memcpy(at, message.data, message.size);
  lines->end += HEADER_BYTES + message.size;
  lines->count++;
  lines->last++;
}

void log_lines_confirm(log_lines *lines, int64_t through) {
  while (lines->count > 0 && lines->last - lines->count < through) drop_oldest(lines);
}
