// A live page fetches itself again and again. Any page says so when what it shows has grown old.
const isLive = "live" in document.body.dataset;
const REFRESH_MS = 5000;
const STALE_MS = isLive ? 30000 : 600000;
let freshAt = isLive ? Date.now() : 1000 * document.body.dataset.made;
let lastFetched = null;

// Return a duration as a count of the largest unit that it holds at least twice.
function inUnits(minutes) {
  const hours = minutes / 60;
  if (hours >= 48) return [hours / 24, "day"];
  if (hours >= 2) return [hours, "hour"];
  return [minutes, "minute"];
}

function showAge() {
  const [count, unit] = inUnits((Date.now() - freshAt) / 60000);
  const words = new Intl.RelativeTimeFormat("en").format(-Math.max(Math.round(count), 1), unit);
  const isStale = Date.now() - freshAt > STALE_MS;
  document.getElementById("age").textContent = words;
  document.getElementById("stale").hidden = !isStale;
  document.body.classList.toggle("stale", isStale);
}

// Replace the content, but keep what the reader has opened, chosen and focused.
function swapIn(fresh) {
  const shown = document.querySelector("main");
  for (const old of shown.querySelectorAll("details[id], input[id]")) {
    const twin = fresh.querySelector(`#${CSS.escape(old.id)}`);
    if (twin) Object.assign(twin, { open: old.open, checked: old.checked, value: old.value });
  }
  const focused = document.activeElement.id;
  shown.replaceWith(fresh);
  document.getElementById(focused)?.focus({ preventScroll: true });
}

async function refresh() {
  try {
    const answer = await fetch(location.href, { signal: AbortSignal.timeout(STALE_MS) });
    if (answer.ok) {
      const page = new DOMParser().parseFromString(await answer.text(), "text/html");
      const fresh = page.querySelector("main");
      const isEditing = document.activeElement.matches("input[type=date]");
      if (fresh.innerHTML !== lastFetched && !isEditing) {
        lastFetched = fresh.innerHTML;
        document.title = page.title;
        swapIn(fresh);
      }
      freshAt = Date.now();
    }
  } catch {
    // The server is away. `showAge` says so if that lasts.
  }
  showAge();
  setTimeout(refresh, REFRESH_MS);
}

if (isLive) {
  const address = new URL(location.href);
  address.searchParams.delete("token"); // A cookie stands for it from now on.
  history.replaceState(null, "", address);
  setTimeout(refresh, REFRESH_MS);
} else {
  showAge();
  setInterval(showAge, REFRESH_MS);
}
