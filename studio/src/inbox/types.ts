// What the Python side sends. Each type mirrors a struct of the same name in tasuki/studio.

export type Item = {
  id: string;
  title: string;
  needs: string;
  is_answered: boolean;
  since: number;
  deadline: number | null;
  owner: string;
  other_team: string;
};

export type Listing = { items: Item[]; waiting: number; total: number };

export type Target = { agent: string; via: string | null };
