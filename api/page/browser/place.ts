import { useEffect, useState } from 'preact/hooks';

/** What is on show. It lives in the address, so that it survives a reload and can be sent to someone. */
export type Place = Partial<Record<'cluster' | 'operation' | 'group', string>>;

const current = (): Place => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

export function usePlace(): [Place, (change: Place) => void] {
  const [place, setPlace] = useState(current);
  useEffect(() => {
    const follow = (): void => setPlace(current());
    addEventListener('hashchange', follow);
    return () => removeEventListener('hashchange', follow);
  }, []);

  function go(change: Place): void {
    const kept = Object.entries({ ...current(), ...change }).filter(([, value]) => value);
    history.replaceState(null, '', `#${new URLSearchParams(kept)}`);
    setPlace(current());
  }
  return [place, go];
}
