// Reads the streams in DATA, and makes the constants that are not stored as programs read them: see `constants.py`.

static _Atomic(char*) derived[RECIPE_COUNT + 1];
static pthread_mutex_t derived_lock = PTHREAD_MUTEX_INITIALIZER;

// A stream's next number, and in `tag` what it stands for.
static int64_t read_number(const uint8_t** at, int* tag) {
  uint8_t byte = *(*at)++;
  uint64_t bits = byte >> 2 & 31;
  *tag = byte & 3;
  for (int shift = 5; byte & 128; shift += 7) bits |= (uint64_t)((byte = *(*at)++) & 127) << shift;
  return bits >> 1 ^ -(bits & 1);
}

static int64_t read_plain(const uint8_t** at) {
  int tag;
  return read_number(at, &tag);
}

// Matrices as they are stored, and the panels that are to be made of them.
typedef struct Packing {
  int64_t source, batch, depth, columns, itemsize, stored_width, is_transposed, panels, width, points, transform;
  char* result;
} Packing;

// Where an element is in stored matrices of that many rows and columns.
static const uint8_t* stored(const Packing* p, int64_t matrix, int64_t rows, int64_t columns, int64_t row,
                             int64_t column) {
  int64_t width = p->stored_width, panel = matrix * ((columns + width - 1) / width) + column / width;
  return DATA + p->source + ((panel * rows + row) * width + column % width) * p->itemsize;
}

// Copies `width` columns of a row, with zeros after the last.
static void read_row(const Packing* p, int64_t matrix, int64_t row, int64_t column, char* target) {
  int64_t end = column + p->width, last = end < p->columns ? end : p->columns;
  const uint8_t* source = p->is_transposed ? stored(p, matrix, p->columns, p->depth, column, row) : NULL;
  for (; source && column < last; column++, target += p->itemsize, source += p->stored_width * p->itemsize) {
    if (p->itemsize == 4)
      memcpy(target, source, 4);  // which is then no call
    else
      memcpy(target, source, p->itemsize);
  }
  for (int64_t count; column < last; column += count) {
    count = p->stored_width - column % p->stored_width;
    if (count > last - column) count = last - column;
    target = mempcpy(target, stored(p, matrix, p->depth, p->columns, row, column), count * p->itemsize);
  }
  if (column < end) memset(target, 0, (end - column) * p->itemsize);
}

static void pack_panels(const int64_t* arguments, void* const* bases, int64_t begin, int64_t end, void* scratch) {
  const Packing* p = (const Packing*)*arguments;
  int64_t bytes = p->width * p->itemsize;
  for (int64_t task = begin; task < end; task++) {
    for (int64_t row = 0; row < p->depth; row++)
      read_row(p, task / p->panels, row, task % p->panels * p->width, p->result + (task * p->depth + row) * bytes);
  }
}

// For Winograd's algorithm. The rows are nine taps of each channel, and a panel is [points, channels, width].
static void transform_panels(const int64_t* arguments, void* const* bases, int64_t begin, int64_t end, void* scratch) {
  const Packing* p = (const Packing*)*arguments;
  const double (*transform)[9] = (const void*)(DATA + p->transform);
  int64_t channels = p->depth / 9, width = p->width;
  float row[width];
  double taps[9][width];
  for (int64_t panel = begin; panel < end; panel++) {
    for (int64_t channel = 0; channel < channels; channel++) {
      for (int tap = 0; tap < 9; tap++) {
        read_row(p, 0, tap * channels + channel, panel * width, (char*)row);
        for (int64_t lane = 0; lane < width; lane++) taps[tap][lane] = row[lane];
      }
      for (int64_t point = 0; point < p->points; point++) {
        float* restrict target = (float*)p->result + ((panel * p->points + point) * channels + channel) * width;
        for (int64_t lane = 0; lane < width; lane++) {
          double sum = 0;
          for (int tap = 0; tap < 9; tap++) sum += transform[point][tap] * taps[tap][lane];
          target[lane] = sum;
        }
      }
    }
  }
}

// Whether DATA is mapped from a file, as it is unless something has unpacked the program.
static bool data_is_mapped(void) {
  static int known = -1;
  FILE* maps = known < 0 ? fopen("/proc/self/maps", "re") : NULL;
  for (unsigned long low, high, inode;
       maps && fscanf(maps, "%lx-%lx %*s %*s %*s %lu%*[^\n]", &low, &high, &inode) == 3;) {
    if (low <= (uintptr_t)DATA && (uintptr_t)DATA < high) known = inode != 0;
  }
  if (maps) fclose(maps);
  return (known = known > 0);
}

// The stored form may never be read again. If it is, its pages come back from the file.
static void release_source(const Packing* p) {
  uintptr_t page = sysconf(_SC_PAGESIZE), start = (uintptr_t)DATA + p->source;
  uintptr_t low = (start + page - 1) & -page, high = (start + p->batch * p->depth * p->columns * p->itemsize) & -page;
  if (low < high && data_is_mapped()) madvise((void*)low, high - low, MADV_DONTNEED);
}

static char* make_panels(const uint8_t* recipe) {
  Packing p;
  int64_t* fields[] = {&p.source,        &p.batch,  &p.depth, &p.columns, &p.itemsize, &p.stored_width,
                       &p.is_transposed, &p.panels, &p.width, &p.points,  &p.transform};
  for (size_t n = 0; n < sizeof fields / sizeof *fields; n++) *fields[n] = read_plain(&recipe);
  size_t size = p.batch * p.panels * (p.points ? p.points * p.depth / 9 : p.depth) * p.width * p.itemsize;
  if ((p.result = allocate(size)))
    share_tasks(p.points ? transform_panels : pack_panels, &p, p.batch * p.panels, size < 1 << 18 ? 1 : thread_count());
  release_source(&p);
  return p.result;
}

// The strings' addresses, and after those the strings.
static char* make_strings(const uint8_t* recipe) {
  const uint8_t* bytes = DATA + read_plain(&recipe);
  int64_t count = read_plain(&recipe), total = read_plain(&recipe);
  int64_t* addresses = allocate(count * (8 + string_room(7)) + total);
  char* cursor = (char*)(addresses + count);
  for (int64_t i = 0, size; addresses && i < count; i++, bytes += size)
    addresses[i] = put_string(&cursor, bytes, size = read_plain(&recipe));
  return (char*)addresses;
}

// Constant 0 is DATA itself. Each other one is made when a program first needs it, or is NULL if memory runs out.
static const char* constant(int64_t number) {
  if (!number) return (const char*)DATA;
  if (!derived[number]) {
    const uint8_t* recipe = DATA + RECIPES[number];
    pthread_mutex_lock(&derived_lock);
    if (!derived[number]) derived[number] = read_plain(&recipe) == STRINGS ? make_strings(recipe) : make_panels(recipe);
    pthread_mutex_unlock(&derived_lock);
  }
  return derived[number];
}

// Works out a stream's words, in the block. NULL if memory runs out.
static int64_t* read_stream(int64_t start, const int64_t* registers, Block* block) {
  const uint8_t* at = DATA + start;
  int64_t count = read_plain(&at);
  if (!reserve(block, 8 * count)) return NULL;
  int64_t* words = (int64_t*)block->data;
  for (int64_t n = 0; n < count; n++) {
    int tag;
    int64_t word = read_number(&at, &tag);
    if (tag == KERNEL) word = (intptr_t)KERNELS[word];
    if (tag == ADDRESS) {
      const char* base = constant(word);
      if (!base) return NULL;
      word = read_number(&at, &tag);
      words[n] = (intptr_t)base + (tag == REGISTER ? registers[word] : word);
    } else {
      words[n] = tag == REGISTER ? registers[word] : word;
    }
  }
  return words;
}
